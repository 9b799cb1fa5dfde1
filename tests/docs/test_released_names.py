"""Every name that the user docs of the first release show still resolves."""

import pkgutil

import pytest

NAMES = {
    "convlens": """
        FloatTensor Generator LongTensor Tensor abs accelerator addcdiv addcmul all allclose amax
        amin any arange argmax argmin argsort as_tensor bernoulli bincount bmm bool cat ceil chunk
        clamp clip clone compare cos count_nonzero cuda cumsum data datasets detach device diag
        diagonal dot double dtype einsum empty enable_grad equal errors exp explain eye figures
        filters fit flatten flip float float16 float32 float64 floor from_numpy full gather graph
        histc hstack index_select inference_mode int int16 int32 int64 int8 interop isclose isfinite
        isinf isnan kernels lerp linalg linspace load load_run log log_softmax logsumexp long
        manual_seed masked_fill masked_select max maximum mean median meshgrid min minimum mm models
        movedim mps multinomial mv nan_to_num narrow nn no_grad nonzero norm normal ones optim outer
        permute prod rand randint randn randperm reciprocal relu repeat_interleave reshape roll
        rot90 round rsqrt save save_run scatter scatter_add seed select set_grad_enabled
        set_num_threads sigmoid sign sin softmax sort split sqrt square squeeze stack std sum
        summary tan tanh tensor tile topk trace transforms transpose tril triu trunc uint8 unbind
        unflatten unique unsqueeze utils var vstack where zeros zeros_like
    """,
    "convlens.autograd": "Tensor apply enable_grad grad no_grad set_grad_enabled",
    "convlens.cuda": "is_available",
    "convlens.data": "Data load load_test read_batches read_image",
    "convlens.datasets": "CIFAR10 FashionMNIST ImageFolder MNIST",
    "convlens.errors": "ConvlensError",
    "convlens.explain": """
        diagram feature_maps grad_cam kernels maximize occlusion overview probing receptive_field
        saliency steps summary top_patches
    """,
    "convlens.explain.probing": "Probe switch_off",
    "convlens.figures": "scales",
    "convlens.figures.scales": "ink_on signed_colours signed_limit",
    "convlens.filters": """
        KERNELS avg_pool bank box_blur convolve correlate edge_map gallery gaussian_blur gradients
        max_pool parse_kernel sample_photo sobel to_grey to_uint8
    """,
    "convlens.interop": "from_onnx from_torch to_onnx to_torch",
    "convlens.kernels.plain": """
        Slide avg_pool batch_norm batch_norm_backward conv conv_backward conv_by_loops
        cross_entropy cross_entropy_backward im2col linear linear_backward max_pool
        max_pool_backward relu relu_backward windows
    """,
    "convlens.linalg": "norm",
    "convlens.models": """
        alexnet alexnet_original convnext_tiny efficientnet_b0 lenet5 mlp resnet18 resnet20 resnet34
        resnet50 two_block vgg11 vgg13 vgg16 vgg19
    """,
    "convlens.models.ResNet18_Weights": "DEFAULT",
    "convlens.nn": """
        AdaptiveAvgPool1d AdaptiveAvgPool2d AdaptiveMaxPool1d AdaptiveMaxPool2d AvgPool1d AvgPool2d
        BCELoss BCEWithLogitsLoss BatchNorm1d BatchNorm2d Conv1d Conv2d ConvTranspose1d
        ConvTranspose2d CrossEntropyLoss Dropout Dropout2d Flatten GELU GraphModule Identity L1Loss
        LayerNorm LeakyReLU Linear LocalResponseNorm LogSoftmax MSELoss MaxPool1d MaxPool2d Module
        ModuleDict ModuleList NLLLoss Parameter ReLU Sequential SiLU Sigmoid Softmax Tanh Unflatten
        Upsample ZeroPad1d ZeroPad2d functional graph_module init utils
    """,
    "convlens.nn.functional": """
        adaptive_avg_pool1d adaptive_avg_pool2d adaptive_max_pool1d adaptive_max_pool2d avg_pool1d
        avg_pool2d batch_norm binary_cross_entropy binary_cross_entropy_with_logits conv1d conv2d
        conv_transpose1d conv_transpose2d cosine_similarity cross_entropy dropout dropout2d gelu
        interpolate l1_loss layer_norm leaky_relu linear local_response_norm log_softmax max_pool1d
        max_pool2d mse_loss nll_loss normalize one_hot pad pairwise_distance relu relu_ sigmoid silu
        softmax tanh unfold
    """,
    "convlens.nn.graph_module": "freeze thaw",
    "convlens.nn.init": """
        calculate_gain constant_ eye_ kaiming_normal_ kaiming_uniform_ normal_ ones_ orthogonal_
        trunc_normal_ uniform_ xavier_normal_ xavier_uniform_ zeros_
    """,
    "convlens.nn.utils": "clip_grad_norm_ clip_grad_value_",
    "convlens.optim": "Adadelta Adam AdamW Optimizer RMSprop SGD lr_scheduler",
    "convlens.optim.lr_scheduler": """
        CosineAnnealingLR ExponentialLR LRScheduler LambdaLR MultiStepLR OneCycleLR
        ReduceLROnPlateau StepLR
    """,
    "convlens.transforms": """
        CenterCrop ColorJitter Compose Grayscale InterpolationMode Lambda Normalize Pad RandomAffine
        RandomCrop RandomHorizontalFlip RandomResizedCrop RandomRotation RandomVerticalFlip Resize
        ToPILImage ToTensor
    """,
    "convlens.utils": "data make_grid save_image",
    "convlens.utils.data": """
        BatchSampler ConcatDataset DataLoader Dataset RandomSampler Sampler SequentialSampler Subset
        SubsetRandomSampler TensorDataset WeightedRandomSampler default_collate random_split
    """,
}


@pytest.mark.parametrize("home", NAMES)
def test_the_released_names_resolve(home):
    for name in NAMES[home].split():
        assert pkgutil.resolve_name(f"{home}.{name}") is not None
